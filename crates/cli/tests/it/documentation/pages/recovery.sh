# shellcheck shell=bash
export RESTIC_REPOSITORY=$HOME/backup RESTIC_PASSWORD=quagga-Marmot-zebu
cp -R "$REPOSITORY/crates/cli/tests/it/recover/repository" ~/backup
mkdir ~/backup/{data,index,locks,snapshots} ~/data
echo precious >~/data/notes
echo "guards: [{name: data, restic: $RESTIC_REPOSITORY, paths: ~/data, fresh: 1d}]" >aplomb.yml
restic backup -q ~/data
commit
git init -q --bare ../remote
git remote add origin ../remote
git push -q -u origin main
