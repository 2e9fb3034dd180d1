"""Tables as people save them: from a file to named, typed columns, and on to a model's inputs."""
