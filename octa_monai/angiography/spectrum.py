"""Fourier tools for B-scans, whose complex spectrum need not be centred on zero."""

import numpy as np


def centred_frequencies(field: np.ndarray, *, axis: int) -> np.ndarray:
    """The frequency of each FFT bin in cycles a pixel, unwrapped around the centre of the field's band.

    A field made by an FFT of the detector's samples has its band around the Nyquist frequency.
    """
    lines = np.moveaxis(field, axis, 0)
    centre = np.angle((lines[1:] * lines[:-1].conj()).sum()) / (2 * np.pi)
    return (np.fft.fftfreq(len(lines)) - centre + 0.5) % 1 - 0.5 + centre


def fourier_shift(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Move a real or complex image by a fraction of a pixel along each axis.

    Unlike a spline this keeps the variance of speckle and noise, and so the level of the flow signal.
    """
    margin = 8
    moved = np.pad(image, margin, mode="reflect")
    for axis in np.flatnonzero(shift).tolist():
        size = moved.shape[axis]
        if np.iscomplexobj(image):
            frequency, spectrum = centred_frequencies(moved, axis=axis), np.fft.fft(moved, axis=axis)
        else:
            frequency, spectrum = np.fft.rfftfreq(size), np.fft.rfft(moved, axis=axis)
        spectrum *= np.expand_dims(np.exp(-2j * np.pi * frequency * shift[axis]), 1 - axis)
        moved = (np.fft.ifft if np.iscomplexobj(image) else np.fft.irfft)(spectrum, size, axis=axis)
    return moved[margin:-margin, margin:-margin].astype(image.dtype)
