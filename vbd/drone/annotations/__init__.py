"""Annotation formats: CVAT, Pascal VOC, COCO, YOLO, LabelMe and vector layers."""
