"""The Kedro pipelines. Nodes import heavy libraries inside, so a run with nothing to do is quick."""
