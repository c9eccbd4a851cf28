"""All that the device needs: the model, the pipeline, and the agent around them."""

__version__ = "0.2.0"
