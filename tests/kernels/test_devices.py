"""Which peaks a device gets."""

import msgspec
import pytest
from pytest import approx

from reportgen.kernels.catalogue import data_file
from reportgen.kernels.devices import device_of
from reportgen.model.capture import Origin
from reportgen.model.settings import Device, KernelSettings


def device(name, cores=None, own=None):
    origin = Origin(path="", format="", platform="gpu", device_name=name, cores=cores)
    return device_of(origin, KernelSettings(devices=own or {}))[0]


@pytest.mark.parametrize(
    ("name", "cores", "fp16", "tb_per_s"),
    [
        ("NVIDIA H200 NVL", 132, 835, 4.8),
        ("NVIDIA H800 PCIe", 114, 756, 2.0),
        ("Tesla V100-PCIE-32GB", 80, 112, 0.9),
        ("NVIDIA A100 80GB PCIe", 108, 312, 1.935),
        ("NVIDIA A100-PCIE-40GB", None, 312, 1.555),
        ("NVIDIA L4", 58, 121, 0.3),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", 16, 989 * 16 / 132, 3.35 * 16 / 132),
    ],
)
def test_each_card_has_its_own_peaks(name, cores, fp16, tb_per_s):
    found = device(name, cores)
    assert (found.tflops["fp16"], found.tb_per_s) == approx((fp16, tb_per_s))


@pytest.mark.parametrize(
    ("name", "cores"), [("NVIDIA GeForce RTX 4090 Laptop GPU", 76), ("NVIDIA A100 MIG 1g.5gb", None)]
)
def test_a_card_does_not_get_the_peaks_of_its_namesake(name, cores):
    assert device(name, cores) == Device()


@pytest.mark.parametrize("name", data_file("devices"))
def test_every_card_is_found_by_its_name_and_has_every_figure(name):
    card = device(name)
    assert card.source == data_file("devices")[name]["source"]
    assert card.plain_fp32_tflops <= card.tflops["fp32"] < card.tflops["fp16"]
    assert card.pinned_gb_per_s in (12, 25, 55)


def test_the_settings_replace_only_what_they_give():
    found = device("NVIDIA H100", own={"": Device(tb_per_s=1), "h100": Device(tb_per_s=3, tflops={"fp8": 9})})
    assert (found.tflops, found.tb_per_s) == ({"fp32": 495, "fp16": 989, "fp8": 9}, 3)


def test_a_chinese_name_fits_only_its_device():
    own = {"昇腾": Device(tb_per_s=1)}
    assert [device(name, own=own).tb_per_s for name in ("昇腾910B", "NVIDIA H100")] == [1, 3.35]


@pytest.mark.parametrize(
    "values",
    [{"devices": {"-": {}}}, {"families": {"matmul": [" "]}}]
    + [{"patterns": {"p": {"has": [names]}}} for names in ("x|", "|", "_", "")],
)
def test_a_setting_that_would_fit_anything_is_an_error(values):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(values, KernelSettings)
