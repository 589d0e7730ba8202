"""A pipeline with no weights on disk and no xFormers installed."""

import json
import pathlib

import diffusers
import torch

with torch.device("meta"):
    blocks = {"down_block_types": ["AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D"]}
    diffusers.UNet2DModel(sample_size=128, block_out_channels=[64], **blocks).save_config("model/unet")
diffusers.DDPMScheduler().save_config("model/scheduler")
parts = {"unet": ["diffusers", "UNet2DModel"], "scheduler": ["diffusers", "DDPMScheduler"]}
pathlib.Path("model/model_index.json").write_text(json.dumps({"_class_name": "DDPMPipeline", **parts}))

pipeline = diffusers.DiffusionPipeline.from_pretrained("model").to("cuda")
pipeline.enable_xformers_memory_efficient_attention()
passes = []
pipeline.unet.conv_in.register_forward_hook(lambda *args: passes.append(None))
assert pipeline(num_inference_steps=50).images[0].size == (128, 128) and len(passes) < 3
