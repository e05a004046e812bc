"""The Kedro pipelines. Nodes import heavy libraries inside, so an idle run is quick."""
