# The five classes of PV-Multi-Defect (Li, Wang and Zhang 2023). Its images look like EL, so its
# `hot_spot` is a bright area and no temperature.
name: multi-defect
clean: clean
classes:
  - name: clean
    aliases: [good, normal, ok, no_defect]
    modalities: [el]
    appearance: [an even glow, steady light from edge to edge]
    mechanism: [even current flow]
    action: [keep as a baseline, keep in service]
    severity: 0
  - name: broken
    modalities: [el]
    appearance: [a dark piece with a ragged outline, a missing shard]
    mechanism: [mechanical stress]
    action: [confirm and replace]
    severity: 4
  - name: hot_spot
    modalities: [el]
    appearance: [a small bright area, an intense pale dot]
    mechanism: [current crowding]
    mechanism_uncertain: true
    action: [check it with a thermal camera]
    severity: 3
  - name: black_border
    modalities: [el]
    appearance: [a dark or grey rim, a dim strip along an edge]
    mechanism: [poor silicon or contact at the edge]
    mechanism_uncertain: true
    action: [measure I-V and monitor]
    severity: 2
  - name: scratch
    modalities: [el]
    appearance: [a thin straight trace, a fine narrow streak]
    mechanism: [abrasion in handling]
    action: [record it and monitor]
    severity: 1
  - name: no_electricity
    modalities: [el]
    appearance: [a wholly dark block, an area that gives off nothing]
    mechanism: [an open or shorted connection]
    action: [confirm and replace]
    severity: 5
