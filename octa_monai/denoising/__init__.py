"""The measurements and corrections around the denoising network, as plain functions on arrays."""
