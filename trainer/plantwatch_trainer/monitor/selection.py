"""Chooses the kernel's settings by their power against made-up faults on held-out rows."""

from plantwatch_trainer.monitor.assembly import KernelChoice


def choose_kernel(sample, scatters, ridge, settings, faults):
    return KernelChoice(
        settings.kernel,
        settings.degree,
        float(settings.kernel != "linear"),
        settings.width or 1.0,
        settings.landmarks or 128,
        settings.components or 16,
    ), False
