"""`--device` takes what the library takes."""

from dataclasses import replace

import pytest
from shell import invoke

from nearkin.cli import neighbours

COMMANDS = ["similar t.csv --row 0", "fill t.csv", "evaluate t.csv --target y"]


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unknown_device_is_refused_before_any_file_is_read(command):
    result = invoke(*command.split(), "--device", "gpu")
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: --device gpu is no device.")


def test_a_gpus_number_reaches_the_model(monkeypatch):
    devices = []
    real = neighbours.RowFinder

    def on_the_cpu(table, settings, weights):
        devices.append(settings.device)
        return real(table, replace(settings, device="cpu"), weights)

    monkeypatch.setattr(neighbours, "RowFinder", on_the_cpu)
    result = invoke("similar", "-", "--row", 0, "--device", "cuda:1", stdin="a\n1\n2\n4\n")
    assert (result.exit_code, devices) == (0, ["cuda:1"])
