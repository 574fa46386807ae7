"""Images with boxes around their objects, in the layouts of COCO, YOLO and Pascal VOC."""
