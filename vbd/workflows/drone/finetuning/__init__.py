"""The stages of `vbd drone finetune`."""
