"""TorchGeo's grid sampler and a ResNet-18, window by window. A worker reads while the network runs."""

import resnet
import torch
from task import iter_sample, task, write_result
from torch.utils.data import DataLoader
from torchgeo.datasets import RasterDataset, stack_samples
from torchgeo.samplers import GridGeoSampler

BATCH_SIZE = 8


class Product(RasterDataset):
    filename_glob = "B04.tif"
    filename_regex = r"^(?P<band>B..)\.tif$"
    separate_files = True
    all_bands = resnet.BANDS


def iter_batches():
    for product in task.products:
        dataset = Product(product, res=20)
        sampler = GridGeoSampler(dataset, size=224, stride=32)
        yield from DataLoader(dataset, BATCH_SIZE, sampler=sampler, collate_fn=stack_samples, num_workers=task.readers)


network = resnet.build_network().eval().to(resnet.FASTEST_DTYPE, memory_format=torch.channels_last)
with torch.inference_mode():
    for batch in iter_sample(iter_batches(), task.cells * resnet.PASS_COUNT // BATCH_SIZE, 80):
        network((batch["image"] / 10_000).to(resnet.FASTEST_DTYPE, memory_format=torch.channels_last))
write_result()
