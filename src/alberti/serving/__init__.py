"""HTTP for any model, and a page to try it on. No torch.

Importing this package or its `options` loads no web framework.
"""
