name: train
on:
  push:
    branches: ["train/**"]
  workflow_dispatch:
    inputs:
      plan:
        description: A plan's id or path. By default, the one that the branch names.
        required: false
permissions:
  contents: write
# GitHub keeps one waiting run for each group, and cancels the others. So each plan has a group of its own.
concurrency: train ${{ github.ref }} ${{ inputs.plan }}
env:
  BRANCH: ${{ github.ref_name }}
  PLAN: ${{ inputs.plan }}
jobs:
  select:
    runs-on: ubuntu-latest
    outputs:
      models: ${{ steps.select.outputs.models }}
      plan: ${{ steps.select.outputs.plan }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
      - id: select
        run: |
          tma ci models --branch="$BRANCH" --plan="$PLAN" >> "$GITHUB_OUTPUT"
          echo "plan=$(tma select --branch="$BRANCH" --plan="$PLAN")" >> "$GITHUB_OUTPUT"

  # A plan may be named by its branch, its id or its path. Runs that would share checkpoints wait for each other here.
  chain:
    needs: select
    concurrency: chain ${{ github.ref }} ${{ needs.select.outputs.plan }}
    uses: ./.github/workflows/train-chain.yml
    with:
      models: ${{ needs.select.outputs.models }}
      plan: ${{ needs.select.outputs.plan }}
