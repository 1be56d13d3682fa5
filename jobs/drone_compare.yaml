# Any flag of `vbd drone compare --help` is a key here.
before: s3://my-bucket/scans/centro
after: s3://my-bucket/scans/centro-march
out: s3://my-bucket/changes/centro-march
