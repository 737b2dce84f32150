"""Names devices as the library does."""

from __future__ import annotations

import importlib
import importlib.util

from . import _dlpack


def device_name(device: object) -> str:
    """Takes PyTorch's devices too, among which an AMD GPU is called cuda."""
    name = "" if device is None else str(device)
    if name == "cpu" or name.startswith(_dlpack.CPU):
        return _dlpack.CPU if name == "cpu" else name
    # PyTorch brings its own GPU runtime, and would load that beside any that the library had loaded first.
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if name == "cuda" and torch and torch.cuda.is_available():
        name = f"cuda:{torch.cuda.current_device()}"
    return name.replace("cuda", "hip") if torch and torch.version.hip else name
