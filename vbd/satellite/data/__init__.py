"""Views, patches, stored datasets and training batches."""
