"""The Debugger page's views beside the timeline."""
