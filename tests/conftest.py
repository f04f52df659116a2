import jax
import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def compilations():
    """A list that grows by one for each XLA compilation."""
    events = []

    def record(event, duration, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record)
    jax.jit(lambda: 0)()
    assert events, "JAX no longer reports compilations under this name"
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share compiled functions on one worker."""
    for item in items:
        shared = item.path.parent.name == "compound"
        item.add_marker(pytest.mark.xdist_group("compound" if shared else str(item.path)))
