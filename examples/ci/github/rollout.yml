# Copy to .github/workflows. README.md beside this folder lists the settings.
name: Roll out
on:
  push:
    branches: [main]
permissions:
  contents: read
  pull-requests: read
concurrency:
  group: rollout
  cancel-in-progress: false
jobs:
  rollout:
    runs-on: [self-hosted]
    environment: production
    timeout-minutes: 180
    env:
      APLOMB_SERVER: ${{ vars.APLOMB_SERVER }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/ssh
        with:
          key: ${{ secrets.SSH_KEY }}
          known-hosts: ${{ vars.SSH_KNOWN_HOSTS }}
      - name: Find who opened the pull request, and who wrote its commits
        id: authors
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          BEFORE: ${{ github.event.before }}
        run: |
          logins=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[].user.login')
          addresses=$(git log --no-merges --format=%ae "$BEFORE..HEAD")
          names=$(printf '%s\n' "${logins:-$GITHUB_ACTOR}" "$addresses" | sort -u | paste -sd,)
          echo "names=$names" >>"$GITHUB_OUTPUT"
      - env:
          APLOMB_TOKEN: ${{ secrets.APLOMB_TOKEN }}
          AUTHORS: ${{ steps.authors.outputs.names }}
        run: |
          aplomb plan -o change.plan --submit --author="$AUTHORS"
          aplomb rollout --plan change.plan --wait-for-approval 2h
