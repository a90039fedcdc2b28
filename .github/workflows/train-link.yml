name: one link of the training chain
on:
  workflow_call:
    inputs:
      models: {type: string, required: true}
      plan: {type: string, required: true}
      last: {type: boolean, default: false}
jobs:
  train:
    strategy:
      fail-fast: false
      max-parallel: 20  # Jobs that end together take turns to push, and all must have had one before the timeout.
      matrix:
        model: ${{ fromJSON(inputs.models) }}
    runs-on: ubuntu-latest
    timeout-minutes: 360
    env:
      BRANCH: ${{ github.ref_name }}
      PLAN: ${{ inputs.plan }}
      MODEL: ${{ matrix.model }}
      LAST: ${{ inputs.last && '--last' || '--not-last' }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
      # 330 minutes, which leaves time to push the checkpoint.
      - run: tma ci train --branch="$BRANCH" --plan="$PLAN" --model="$MODEL" --time-limit 19800 "$LAST"
