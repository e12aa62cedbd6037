# Copy to .github/workflows. README.md beside this folder lists the settings.
name: Drift
on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  drift:
    runs-on: [self-hosted]
    environment: production
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/ssh
        with:
          key: ${{ secrets.SSH_KEY }}
          known-hosts: ${{ vars.SSH_KNOWN_HOSTS }}
      - env:
          APLOMB_SERVER: ${{ vars.APLOMB_SERVER }}
          APLOMB_TOKEN: ${{ secrets.APLOMB_TOKEN }}
        run: aplomb drift --format markdown >drift.md
      - if: ${{ !cancelled() }}
        run: cat drift.md >>"$GITHUB_STEP_SUMMARY"
