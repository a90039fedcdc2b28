name: the training chain of one plan
on:
  workflow_call:
    inputs:
      models: {type: string, required: true}
      plan: {type: string, required: true}
env:
  BRANCH: ${{ github.ref_name }}
  PLAN: ${{ inputs.plan }}
jobs:
  # A later link runs even if an earlier one crashed, and goes on from the last pushed checkpoint.
  first:
    if: inputs.models != '[]'
    uses: ./.github/workflows/train-link.yml
    with:
      models: ${{ inputs.models }}
      plan: ${{ inputs.plan }}
  second:
    needs: first
    if: ${{ !cancelled() && needs.first.result != 'skipped' }}
    uses: ./.github/workflows/train-link.yml
    with:
      models: ${{ inputs.models }}
      plan: ${{ inputs.plan }}
  third:
    needs: second
    if: ${{ !cancelled() && needs.second.result != 'skipped' }}
    uses: ./.github/workflows/train-link.yml
    with:
      models: ${{ inputs.models }}
      plan: ${{ inputs.plan }}
      last: true

  finish:
    needs: third
    if: ${{ !cancelled() && needs.third.result != 'failure' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
      - run: tma ci finish --branch="$BRANCH" --plan="$PLAN"
