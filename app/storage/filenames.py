"""The names of the files that workers store and the API serves."""

UPLOAD_FILE = "file"
LABELS_FILE = "labels.npy"
CONFIDENCE_FILE = "confidence.npy"
MODEL_FILE = "model.safetensors"
PREVIEW_FILE = "preview.json"
