"""The manifests of the named models, installed as the package `predictor.models`."""
