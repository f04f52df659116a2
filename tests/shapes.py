"""A type checker for jaxtyping's import hook that checks shapes alone.

Our functions take NumPy arrays wherever they take JAX's, so the arrays' classes are not compared.
"""

import functools
import inspect
import typing

import jax
import jaxtyping


@functools.cache
def _any_array(annotation):
    return jaxtyping.Shaped[typing.Any, annotation.dim_str]


def _require(annotation, value, where):
    options = typing.get_args(annotation)
    if typing.get_origin(annotation) is tuple and isinstance(value, tuple):
        options = options[:1] * len(value) if options[-1:] == (...,) else options
        for each, item in zip(options, value, strict=False):
            _require(each, item, where)
        return
    arrays = [
        each
        for each in (annotation, *options)
        if isinstance(each, type) and issubclass(each, jaxtyping.AbstractArray)
    ]
    if not arrays or not hasattr(value, "shape") or jaxtyping.Key in {a.dtype for a in arrays}:
        return
    if not isinstance(jax.ShapeDtypeStruct(value.shape, float), _any_array(arrays[0])):
        raise AssertionError(f"{where} is '{arrays[0].dim_str}', but got {value.shape}.")


def checked(function):
    """Compare shapes once the call has succeeded, so that bad input meets the function's error."""
    signature = inspect.signature(function)
    if function.__name__ == "__init__" or signature.return_annotation is typing.Any:
        return function

    @functools.wraps(function)
    def call(*args, **kwargs):
        result = function(*args, **kwargs)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            _require(signature.parameters[name].annotation, value, name)
        _require(signature.return_annotation, result, "The result")
        return result

    return call
