#!/bin/sh
# Makes a demo federation on a synthetic table: under ROOT, one folder for each container.
set -eu
root=${1:?usage: setup.sh ROOT}
if [ -e "$root/east/partner.invite" ]; then
    exit 0
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export XDG_CACHE_HOME="$work/cache"

table() {
    python -c 'import pathlib, sys
from fedmerit.demo.customers import write_customers
write_customers(pathlib.Path(sys.argv[1]), *map(int, sys.argv[2:]))' "$@"
}

table "$work/seed.csv" 200 1
table "$work/test.csv" 1000 2
fedmerit init "$work/fed" --seed-data "$work/seed.csv" --test-data "$work/test.csv" --label tier \
    --set training.rounds=6 \
    --set network.listen=0.0.0.0 \
    --set network.dashboard_host=0.0.0.0 --set network.dashboard_port=7453 \
    --set "network.advertise=${COORDINATOR_HOST:-coordinator}" \
    --set "network.contribution_host=${CONTRIBUTION_HOST:-contribution}" \
    --set "network.gan_host=${GAN_HOST:-gan}"
for service in coordinator contribution gan; do
    fedmerit pack "$service" "$work/fed" --out "$root/$service"
done
for entry in north:3000 south:1000 east:300; do
    site=${entry%:*} rows=${entry#*:}
    fedmerit invite "$root/coordinator" "$site" --out "$root/$site"
    fedmerit sites agree "$root/coordinator" "$site" "$rows"
    table "$root/$site/data.csv" "$rows" "$rows"
    mv "$root/$site/$site.invite" "$root/$site/partner.invite"
done
