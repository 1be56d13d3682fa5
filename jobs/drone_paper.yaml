# The drone paper's Tables IV to IX, on the MBG database: python jobs/drone_train.py --config jobs/drone_paper.yaml
# Each folder holds avi/videoNN.avi and ann/videoNN.xml. For `ray job submit`, give absolute or s3:// paths.
data:
  - mbg/flight-mbg03
  - mbg/flight-mbg04
  - mbg/flight-mbg06
  - mbg/flight-mbg07
  - mbg/flight-mbg08
  - mbg/flight-mbg10
  - mbg/flight-mbg11
  - mbg/flight-mbg12
test:
  - mbg/flight-mbg01
  - mbg/flight-mbg02
  - mbg/flight-mbg05
  - mbg/flight-mbg09
  - mbg/flight-mbg13
out: out/paper
name: vbd-paper

recipe: paper
classes: [tire, watertank]
cv: video
# Tables VI and VII come from networks that were trained on the mosaic.
train_on: both
# The authors picked their mosaics by hand. To use such a list in place of the automatic choice:
# mosaic: mbg/mosaic.csv
