"""Work on a compute node by hand: a terminal, an editor over ssh, or JupyterLab."""
