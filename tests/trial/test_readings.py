"""The device and memory of TensorFlow and JAX, read from stand-ins. Nothing here shows how a real GPU behaves."""

import sys
from types import SimpleNamespace as Fake

import pytest

from envbuild.suite.watch import jax, sessions, tensorflow


@pytest.mark.parametrize(
    ("platform", "statistics", "place"),
    [("gpu", {"peak_bytes_in_use": 7}, ("gpu", 7)), ("gpu", None, ("gpu", None)), ("cpu", None, ("cpu", None))],
)
def test_jax(platform, statistics, place):
    device = Fake(platform=platform, memory_stats=lambda: statistics)
    assert jax.place_of(Fake(sharding=Fake(addressable_devices=[device]))) == place


@pytest.mark.parametrize(
    ("kind", "experimental", "place"),
    [
        ("GPU", Fake(get_memory_info={"GPU:1": {"peak": 7}}.get), ("gpu", 7)),
        ("GPU", Fake(), ("gpu", None)),
        ("CPU", Fake(), ("cpu", None)),
    ],
)
def test_tensorflow(kind, experimental, place, monkeypatch):
    specification = Fake(from_string=lambda name: Fake(device_type=name, device_index=1))
    monkeypatch.setitem(
        sys.modules, "tensorflow", Fake(DeviceSpec=specification, config=Fake(experimental=experimental))
    )
    monkeypatch.setattr(tensorflow, "_part", lambda _: Fake(executing_eagerly_outside_functions=lambda: True))
    assert tensorflow.place_of(Fake(device=kind)) == place


@pytest.mark.parametrize(
    ("has", "asked", "device"),
    [
        (["CPU", "GPU"], [""], "gpu"),
        (["CPU", "GPU"], ["/cpu:0", "/device:GPU:0"], "gpu"),
        (["CPU", "GPU"], ["/device:CPU:0"], "cpu"),
        (["CPU", "XLA_GPU"], [""], "cpu"),  # as TensorFlow 1.15 lists when it could not load CUDA
    ],
)
def test_a_session(has, asked, device):
    sessions._new_session(lambda _: None, Fake(list_devices=lambda: [Fake(device_type=kind) for kind in has]))
    assert sessions.place_of(asked).device == device
