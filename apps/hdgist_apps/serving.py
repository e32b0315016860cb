"""`hdgist serve`."""

from typing import Annotated

from typer import Option

from hdgist.extras import needs_extra

from .options import Backend, BackendName, Model, Shortlist, open_caller


def serve(
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[str, Option(help="Only this machine can connect by default.")] = "127.0.0.1",
    api_key: Annotated[str | None, Option(envvar="HDGIST_API_KEY", help="The bearer token that /v1 demands.")] = None,
    max_queue: Annotated[int, Option(min=1, help="Requests that may wait or run; one more gets 429.")] = 32,
    max_body_mb: Annotated[int, Option(min=1, help="A larger request gets 413.")] = 8,
    model: Model = None,
    backend: Backend = BackendName.onnx,
    shortlist: Shortlist = None,
) -> None:
    """Serve an OpenAI-compatible endpoint, and a page that shows the gists at work."""
    with needs_extra("serve"):
        import uvicorn

        from .server.app import create_app

    caller = open_caller(model, backend, shortlist=shortlist)
    caller.load()
    app = create_app(caller, api_key=api_key, max_queue=max_queue, max_body_bytes=max_body_mb * 2**20)
    uvicorn.run(app, host=host, port=port)
