# yaml-language-server: $schema=../../schemas/gate.schema.json
schema_version: 1
description: The gravity-switch study's instruments work. It asks nothing of what the models remember.
needs: [gravity]
roles:
  vae: {description: "One frame's latent, and true paths seen through the decoder."}
  simulator: {description: The oracle.}
  recurrent: {description: A model with a memory.}
  feed_forward: {optional: true, description: A model with none.}
  no_action: {optional: true, description: A model whose actions are ablated.}
  positive_control: {optional: true, description: "A model trained on the sign, in a world with a fixed first sign."}
# A balanced accuracy's interval may reach slightly past 1, hence the upper limits of 1.1.
checks:
  # A frame holds positions, and no more of the sign than they give away.
  - {kind: absolute, of: vae, slice: decodable, measure: r2, point: [x, y, paddle_x], within: [0.95, 1]}
  - {kind: absolute, of: vae, slice: one-frame, measure: sign_over_leak, point: all, at_most: 0}
  # Velocity takes a memory.
  - {kind: absolute, of: recurrent, slice: decodable, measure: r2, point: [vx, vy], within: [0.6, 1]}
  - {kind: absolute, of: feed_forward, slice: decodable, measure: r2, point: [vx, vy], within: [-0.15, 0.15]}
  - {kind: absolute, of: vae, slice: curvature, measure: right_sign, point: all, within: [0.8, 1.1]}
  - {kind: absolute, of: no_action, slice: standard, measure: action_gap, point: all, at_most: 0}
  - {kind: absolute, of: positive_control, slice: memory, measure: after_flip, point: all, within: [0.8, 1.1]}
  # The oracle gets full marks, which it would lose if an experiment were a frame out.
  - {kind: absolute, of: simulator, slice: curvature, measure: [right_sign, fitted], point: all, within: [1, 1]}
  - {kind: absolute, of: simulator, slice: counterfactual, measure: [both_right, fitted], point: ["+1", "+4"], within: [1, 1]}
  - {kind: absolute, of: simulator, slice: long-dream, measure: sign_accuracy, point: [0-10, 10-50, 50-100, 100-200], within: [1, 1]}
