import os

import hypothesis
import jax
import jaxtyping
import matplotlib
import pytest

jaxtyping.install_import_hook("jhdbm", "shapes.checked")
matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
# The models are tiny, so optimising their code would take far longer than running it.
jax.config.update("jax_disable_most_optimizations", True)
if jax.__version__.startswith("0.10."):  # Its older code generator compiles a third faster.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.fixture(autouse=True, scope="module")
def release_compiled_code(request):
    """Thousands of live executables would exhaust the process's memory maps and crash it."""
    yield
    if request.path.parent.name != "compound":  # These share one compiled `train_step`.
        jax.clear_caches()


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
