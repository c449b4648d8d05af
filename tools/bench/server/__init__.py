"""Runs real SGLang servers with and without the plugin, compares their logprobs, and times them. See README.md."""
