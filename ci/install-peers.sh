#!/usr/bin/env bash
# The Debian programs that the tests compare with, and the real data sets that Debian ships.
set -euo pipefail

packages=(
    bcftools samtools tabix vcftools plink1.9 plink2 gemma openssl
    gemma-doc shapeit4-example smalt-examples mmseqs2-examples seqkit-examples
)
if dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    exit 0
fi
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
# Slim images leave out /usr/share/doc, where the data sets are.
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o 'Dpkg::Options::=--path-include=/usr/share/doc/*' "${packages[@]}"
