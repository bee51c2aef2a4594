"""Every use of a private PyTorch name, so that a new release can break only this folder."""
