"""Routes to list the search methods and their models, and to update the index with more methods."""

from fastapi import APIRouter
from pydantic import Field

from lookalike.errors import LookalikeError, UsageError
from lookalike.methods import DEFAULT_METHOD, METHODS, get_method, learned, list_methods
from lookalike.text import format_size
from lookalike.web.routes.common import Model, State, Text, format_curl
from lookalike.web.routes.status import Activity, get_activity

router = APIRouter(tags=["the index"], max_body_size=10_000)


class MethodInfo(Model):
    name: Text
    """The value for `method`."""
    about: str
    """What it compares."""
    indexed: bool
    """Whether it can be searched."""
    learned: bool
    """Whether it needs a model."""
    words: bool
    """Whether it takes `text`."""
    significance: bool
    """Whether it takes `significance`."""
    colors: bool
    """Whether it takes `ignore_color` and `match_color`."""
    verifies: bool
    """Whether it gives hits a `match`."""
    default: bool
    """Whether a search with no `method` uses it, once it is indexed."""
    clusters: bool
    """Whether it makes the looks."""
    coverage: float
    """The fraction of the images that it has described. Below 1, its results are partial."""


class ModelInfo(Model):
    method: str
    """The method that needs it."""
    about: str
    """What it is for."""
    indexed: bool
    """Whether the method is turned on."""
    download: int
    """The bytes that turning it on would download; 0 once they are on disk."""
    source: str
    """Where they come from."""
    licence: str
    """The model's license."""
    problem: str | None
    """What must be done first."""


class UpdateRequest(Model):
    methods: list[str] = Field(default=[])
    """The names of methods to turn on."""
    download: bool = False
    """Allows a model to be downloaded."""


@router.get("/methods", openapi_extra=format_curl('"$API/methods"'))
def list_method_info(state: State) -> list[MethodInfo]:
    """The search methods: those that the index holds, then the others."""
    coverage = {get_method(spec).spec: each for spec, each in state.collection.measure_coverage().items()}
    stored, clustering_spec = [*map(get_method, coverage)], state.collection.get_clustering_method()
    stored_names, names = {method.name for method in stored}, list(METHODS)
    methods = stored + [method for method in list_methods() if method.name not in stored_names]
    methods.sort(
        key=lambda m: (m not in stored, m.name != DEFAULT_METHOD, not m.needs_model, names.index(m.name))
    )
    return [
        MethodInfo(
            name=method.spec,
            about=method.about,
            indexed=method in stored,
            learned=method.needs_model,
            words=method.supports_text,
            significance=method.supports_significance,
            colors=method.supports_color,
            verifies=method.finds_regions,
            default=method.is_default,
            clusters=method.spec == clustering_spec,
            coverage=coverage.get(method.spec, 0),
        )
        for method in methods
    ]


@router.get("/models", openapi_extra=format_curl('"$API/models"'))
def list_model_info(state: State) -> list[ModelInfo]:
    """What turning on each learned method would download."""
    stored_names = {get_method(spec).name for spec in state.collection.list_methods()}
    missing_extra = f"first run {learned.INSTALL_COMMAND}, and start the server again"
    return [
        ModelInfo(
            method=model.method,
            about=get_method(model.method).about,
            indexed=model.method in stored_names,
            download=0 if model.ready else model.size,
            source=model.url.removeprefix("https://"),
            licence=model.licence,
            problem=None if model.installed else missing_extra,
        )
        for model in (learned.status(method.name) for method in list_methods() if method.needs_model)
    ]


@router.post(
    "/index", status_code=202, openapi_extra=format_curl("""--json '{"methods": ["frar"]}' "$API/index\"""")
)
def start_update(state: State, request: UpdateRequest | None = None) -> Activity:
    """Look for new and changed files in the background, and optionally turn methods on."""
    request = request or UpdateRequest()
    if unknown := [name for name in request.methods if name not in METHODS]:
        raise UsageError(f"unknown method {unknown[0]!r}; the methods are {', '.join(METHODS)}")
    for model in (each for each in list_model_info(state) if each.method in request.methods):
        if model.problem:
            raise LookalikeError(f"method {model.method} needs an extra; {model.problem}")
        if model.download and not request.download:
            download = f"{format_size(model.download)} from {model.source}"
            raise LookalikeError(f"method {model.method} needs {download}; allow that with `download`")
    state.submit_update(request.methods)
    return get_activity(state)
