"""Running a pretrained network. Nothing here downloads from anywhere but the coordinator."""
