"""Write reference.md from the docstrings."""

import inspect
from importlib import import_module
from pathlib import Path

MODULES = (
    *("", ".recipes", ".compound", ".frontends", ".encoders", ".augment", ".dbm", ".hdp"),
    *(".evaluate", ".plot", ".datasets", ".estimator", ".parallel"),
)


def parameters(item):
    """The signature without annotations, and with the defaults that read well."""
    shown = []
    for p in inspect.signature(item).parameters.values():
        if p.name not in ("self", "kind", "parent") and not (
            p.name == "name" and p.default is None
        ):
            plain = p.default is p.empty or isinstance(p.default, int | float | str | tuple | None)
            shown.append(p.replace(annotation=p.empty, default=p.default if plain else ...))
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def entry(prefix, name, item):
    arguments = "" if inspect.isclass(item) and issubclass(item, Exception) else parameters(item)
    text = inspect.getdoc(item).replace("``", "`")
    for member, value in vars(item).items() if inspect.isclass(item) else ():
        own = isinstance(value, property) or getattr(value, "__module__", "") == item.__module__
        if own and not member.startswith("_") and value.__doc__:
            text += f"\n\n.{member}: {value.__doc__.splitlines()[0]}"
    return f"### `{prefix}.{name}`\n\n```text\n{name}{arguments}\n\n{text}\n```\n"


def page():
    parts, seen = ["# Reference\n\n`make docs` writes this page from the docstrings.\n"], set()
    for module in (import_module(f"jhdbm{name}") for name in MODULES):
        parts.append(f"## `{module.__name__}`\n\n{inspect.getdoc(module)}\n")
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", own):
            if callable(item := getattr(module, name)) and name[0] != "_" and id(item) not in seen:
                seen.add(id(item))
                parts.append(entry(module.__name__, name, item))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
