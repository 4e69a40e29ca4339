"""Writing models: merging LoRA adapters, and dropping layers."""
