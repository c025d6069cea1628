"""Small forests, and a walker of the model file that predicts with them."""

import json

import numpy as np

import bigtree
from bigtree.api.loading import public_model
from bigtree.tree.file import model_file as model_file


def document_of(trained):
    return json.loads(model_file.dumps(trained.model))


def loaded(document):
    return public_model(model_file.loads(json.dumps(document).encode(), "edited"))


def forest_of(table, trees=4, target="y", **options):
    return bigtree.train(table, target, trees=trees, **options)


def walk(document, rows):
    """Return the [row, tree] leaves that the model file's rules give, and their [row, tree, class] values."""
    names, trees = [feature["name"] for feature in document["features"]], [tree["nodes"] for tree in document["trees"]]

    def leaf(nodes, row):
        node = 0
        while split := nodes[node].get("split"):
            value = row[names[split["feature"]]]
            if value is None or value != value:
                branch = split["missing"]
            elif "categories" in split:
                branch = next((n for n, some in enumerate(split["categories"]) if value in some), split["otherwise"])
            else:
                branch = split["threshold"] is not None and value > split["threshold"]
            node = nodes[node]["children"][branch]
        return node

    def value(node):
        return np.divide(node["value"], 1 if document["task"] == "regression" else node["weight"])

    leaves = np.array([[leaf(nodes, row) for nodes in trees] for row in rows.to_pylist()])
    return leaves, np.array([[value(nodes[n]) for nodes, n in zip(trees, row, strict=True)] for row in leaves])
