#!/bin/sh
# Builds the Flex Template, whose image is the workers' too. Run it from the repository's root.
set -eu
image=${1:?usage: build.sh REGION-docker.pkg.dev/PROJECT/REPOSITORY/swathmap:TAG gs://BUCKET/swathmap.json}
template=${2:?give the gs:// name of the template file}

docker build --platform linux/amd64 -f deploy/Dockerfile --target template -t "$image" .
docker push "$image"
gcloud dataflow flex-template build "$template" --image "$image" --sdk-language PYTHON \
    --metadata-file deploy/dataflow/metadata.json
