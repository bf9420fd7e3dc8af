"""The base of the widgets that have JavaScript of their own."""

import uuid
from pathlib import Path
from typing import Any

import anywidget
import traitlets

# anywidget gives a module two seconds to load. On a busy page it may take longer, and anywidget
# then drops every message from the kernel for good, so they are taken from the comm directly.
_LISTEN = """
async function listen(model) {
  const widget = await model.widget_manager?.get_model(model.get("_comm_id"))
  const plain = widget && Object.getPrototypeOf(Object.getPrototypeOf(widget))._handle_comm_msg
  if (plain) widget.comm?.on_msg(plain.bind(widget))
}
"""


def module(name: str) -> str:
    """A script of this folder, for `_esm`. Its `render` starts with `await listen(model)`."""
    return _LISTEN + Path(__file__).with_name(name).read_text(encoding="utf-8")


class Scripted(anywidget.AnyWidget):
    _comm_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        comm_id = uuid.uuid4().hex
        super().__init__(model_id=comm_id, _comm_id=comm_id, **traits)
