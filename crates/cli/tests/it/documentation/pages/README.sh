# shellcheck shell=bash
site
sed -i '/^rollout:/!d' aplomb.yml
mkdir examples
cp -R "$REPOSITORY/examples/hello" examples
rm -rf examples/hello/out
