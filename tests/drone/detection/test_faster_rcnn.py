import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torchvision.models import resnet18
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from vbd.drone.boxes import Boxes, compute_pairwise_iou, suppress_nested_boxes
from vbd.drone.detection import pretrained
from vbd.drone.detection.batch_inference import combine_with_objectness
from vbd.drone.detection.faster_rcnn import (
    FasterRCNNWithAttributes,
    jitter_boxes,
    merge_unlabeled_into_background,
)
from vbd.drone.detection.proposal_loss import AnchorPredictions, compute_proposal_loss, match_anchors
from vbd.drone.training.train_step import Batch, TrainStep
from vbd.errors import InputError
from vbd.ml.device import Device
from vbd.ml.optimization import LearningRateSchedule

FLOAT32_DEVICE = Device.select_device(precision="float32")


def test_unlabeled_class_has_no_loss_on_background_targets():
    class_two_logits = torch.tensor([[0.0, 0.0, 20.0]] * 2)
    logits = merge_unlabeled_into_background(class_two_logits, torch.tensor([[False, True], [False, False]]))
    losses = torch.nn.functional.cross_entropy(logits, torch.tensor([0, 0]), reduction="none")
    assert losses.tolist() == pytest.approx([0, 20], abs=1e-3)


def test_joint_score_distributes_geometric_mean_over_classes():
    joint = combine_with_objectness(torch.tensor([[0.2, 0.6, 0.2]]).log(), torch.tensor([0.2]))
    assert joint.softmax(1)[0].tolist() == pytest.approx([0.6, 0.3, 0.1])


def test_suppress_nested_boxes_keeps_adjacent_boxes():
    boxes = Boxes.from_xyxy(
        [(2, 2, 6, 6), (0, 0, 10, 10), (8, 0, 18, 10), (2, 2, 6, 6)], [0, 0, 0, 1], [0.5, 0.9, 0.8, 0.1]
    )
    assert suppress_nested_boxes(boxes).score.tolist() == pytest.approx([0.9, 0.8, 0.1])


def test_one_object_keeps_only_its_best_class_but_a_small_object_inside_it_remains():
    boxes = Boxes.from_xyxy([(0, 0, 10, 10), (1, 0, 11, 10), (2, 2, 5, 5)], [0, 1, 1], [0.5, 0.9, 0.1])
    assert suppress_nested_boxes(boxes, across_classes=True).score.tolist() == pytest.approx([0.9])
    boxes = Boxes.from_xyxy([(0, 0, 10, 10), (2, 2, 5, 5)], [0, 1], [0.9, 0.5])
    assert len(suppress_nested_boxes(boxes, across_classes=True)) == 2


def test_ground_is_not_background_for_an_unlabeled_class_but_another_object_is():
    anchors = torch.tensor([[0.0, 0, 16, 16], [50, 50, 66, 66]])
    logits = torch.zeros(1, 2, 2, requires_grad=True)
    target = {"boxes": anchors[:1], "labels": torch.tensor([1]), "unlabelled": torch.tensor([False, True])}
    predictions = AnchorPredictions(anchors, logits, torch.zeros(1, 2, 4), [2])
    compute_proposal_loss(predictions, [target], torch.sub).backward()
    assert logits.grad[0].sign().tolist() == [[-1, 1], [1, 0]]


def test_object_smaller_than_every_anchor_has_a_positive_anchor():
    anchors = torch.tensor([[0.0, 0, 16, 16], [50, 50, 66, 66]])
    _, is_positive, is_negative = match_anchors(anchors, torch.tensor([[5.0, 5, 10, 10]]))
    assert (is_positive.tolist(), is_negative.tolist()) == ([True, False], [False, True])


def test_jittered_boxes_are_mostly_positives_within_a_quarter_of_the_object_size():
    torch.manual_seed(0)
    box = torch.tensor([[100.0, 50.0, 140.0, 58.0]])
    jittered = jitter_boxes(box, 1000)
    assert (jittered - box).abs().amax(0).tolist() == pytest.approx([10, 2, 10, 2], rel=0.02)
    assert 0.8 < (compute_pairwise_iou(jittered.numpy(), box.numpy()) >= 0.5).mean() < 1
    assert jitter_boxes(box[:0], 16).shape == (0, 4)


@pytest.mark.parametrize(("learning_rate", "expected_update"), [(1e-3, 1e-4), (5e-5, 5e-5)])
def test_adamw_limits_the_learning_rate_of_the_first_roi_layer_only(learning_rate, expected_update):
    torch.manual_seed(0)
    network = FasterRCNNWithAttributes("resnet18-fpn", 1, FLOAT32_DEVICE)
    head = network.roi_heads.box_head
    initial_fc6 = head.fc6.weight.detach().clone()
    initial_fc7 = head.fc7.weight.detach().clone()
    pixels = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    batch = Batch(pixels, [Boxes.from_xyxy([(9, 9, 40, 40)]), Boxes.from_xyxy()], [np.array([False])] * 2)
    TrainStep(network, LearningRateSchedule("adamw", learning_rate, 10)).step(0, batch)
    # The first step of Adam moves a weight by exactly its learning rate, plus the weight decay.
    assert (head.fc6.weight - initial_fc6).abs().max().item() == pytest.approx(expected_update, rel=0.01)
    assert (head.fc7.weight - initial_fc7).abs().max().item() == pytest.approx(learning_rate, rel=0.01)


def test_sgd_schedule_matches_paper():
    rates = [LearningRateSchedule("sgd", 0.002, 10_000).get_learning_rate(step) for step in (5999, 6000, 8000)]
    assert rates == pytest.approx([2e-3, 2e-4, 2e-5])


def test_coco_state_dict_reproduces_torchvision_features(tmp_directory, monkeypatch):
    torch.manual_seed(0)
    reference_model = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval()
    for layer in reference_model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eps = 1e-12
            layer.running_var.uniform_(1e-4, 2e-4)
            layer.weight.data.fill_(0.008)
    # The published file has frozen batch norm, and the layer names of an older torchvision.
    coco_state_dict = {
        name.replace("conv.0.0.", "conv.").replace("_blocks.0.0.", "_blocks.0."): tensor
        for name, tensor in reference_model.state_dict().items()
        if "num_batches" not in name
    }
    monkeypatch.setenv("TORCH_HOME", str(tmp_directory))
    cache_path = tmp_directory / "hub/checkpoints/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"
    cache_path.parent.mkdir(parents=True)
    torch.save(coco_state_dict, str(cache_path))

    network = FasterRCNNWithAttributes("resnet50-fpn", 2, FLOAT32_DEVICE)
    weights_file = pretrained.download_initial_weights("coco", "resnet50-fpn")
    initial_weights = pretrained.load_initial_weights(weights_file, "resnet50-fpn")
    assert all(
        ".box_predictor." in name for name in network.load_state_dict(initial_weights, strict=False).missing_keys
    )
    image = torch.rand(1, 3, 64, 64)
    with torch.no_grad():
        actual, expected = (
            model.rpn.head([model.backbone(image)["0"]])[0][0] for model in (network.eval(), reference_model)
        )
    torch.testing.assert_close(actual, expected, rtol=1e-2, atol=1e-3 * float(expected.abs().max()))

    batch = Batch(
        np.full((1, 64, 64, 3), 99, np.uint8), [Boxes.from_xyxy([(9, 9, 40, 40)], 1)], [np.array([True, False])]
    )
    network.freeze_pretrained_layers()
    assert TrainStep(network, LearningRateSchedule("sgd", 0.002, 10)).step(0, batch) > 0
    assert not torch.equal(network.rpn.head.cls_logits.weight, initial_weights["rpn.head.cls_logits.weight"])
    assert torch.equal(
        network.backbone.body.layer3[0].bn1.running_mean, initial_weights["backbone.body.layer3.0.bn1.running_mean"]
    )


def test_imagenet_weights_download_from_hub():
    try:
        file = pretrained.download_initial_weights("imagenet", "resnet18-fpn")
    except InputError as error:
        pytest.skip(str(error))
    initial_weights = pretrained.load_initial_weights(file, "resnet18-fpn")
    assert torch.equal(
        initial_weights["backbone.body.layer3.1.conv2.weight"], load_file(str(file))["layer3.1.conv2.weight"]
    )


def test_download_error_includes_remedy(tmp_directory, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_directory))
    monkeypatch.setattr(pretrained, "_COCO_URL", (tmp_directory / "unreachable.pth").as_uri())
    with pytest.raises(InputError, match=r"cannot download the weights.*--weights FILE"):
        pretrained.download_initial_weights("coco", "resnet50-fpn")


def test_incompatible_weights_are_rejected(tmp_directory):
    save_file(resnet18().state_dict(), str(tmp_directory / "small.safetensors"))
    save_file({"other": torch.ones(1)}, str(tmp_directory / "other.safetensors"))
    torch.save(resnet18(), str(tmp_directory / "pickled.pth"))
    for name, message in (
        ("small.safetensors", "other shapes"),
        ("other.safetensors", "has no"),
        ("pickled.pth", "plain"),
    ):
        with pytest.raises(InputError, match=message):
            pretrained.load_initial_weights(tmp_directory / name, "resnet50-fpn")
