"""The MONAI Label app. Only `server` and `importing` can be imported without the `label` extra."""
