# Thermal images of whole modules: the twelve classes of InfraredSolarModules.
name: thermal
clean: clean
classes:
  - name: clean
    aliases: [no_anomaly, normal, good, ok, nominal, healthy, no_defect]
    modalities: [ir]
    appearance: [an even temperature, a smooth gentle gradient, the same warmth all over]
    mechanism: [even current flow, working substrings]
    action: [keep as a baseline, keep in service]
    prevalence: the usual result
    severity: 0
  - name: cell
    aliases: [hot_cell, single_cell]
    modalities: [ir]
    appearance: [one warm square, a single bright tile, one sharp-edged warm block]
    mechanism: [a weak cell in reverse bias, current mismatch in one cell]
    action: [measure again; replace if unsafe, check the rise and monitor]
    prevalence: common
    severity: 3
  - name: cell_multi
    aliases: [multi_cell, hot_cells]
    modalities: [ir]
    appearance: [several warm squares, a patchwork of bright tiles, scattered sharp-edged warm blocks]
    mechanism: [weak cells in reverse bias, a shorted substring]
    action: [measure I-V; replace if unsafe, test the module electrically]
    prevalence: common
    severity: 4
  - name: cracking
    aliases: [crack, cracked, broken_glass]
    modalities: [ir]
    appearance: [ragged intense warm fragments, a splintered warm pattern, jagged bright shards]
    mechanism: [broken glass or cells, impact or mechanical stress]
    action: [isolate and replace, check insulation and replace]
    prevalence: fairly common
    severity: 6
  - name: hot_spot
    aliases: [hot_spots, single_hot_spot]
    modalities: [ir]
    appearance: [one small intense warm point, a compact bright dot, a lone peak of heat]
    mechanism: [reverse bias, a local shunt under load]
    action: ["clean, measure again, replace if unsafe", measure again; replace if unsafe]
    prevalence: uncommon
    severity: 4
  - name: hot_spot_multi
    aliases: [multi_hot_spot]
    modalities: [ir]
    appearance: [several small intense warm points, scattered bright dots, many peaks of heat]
    mechanism: [reverse bias in several places, local shunts under load]
    action: ["clean, measure again, replace if unsafe", measure again; replace if unsafe]
    prevalence: uncommon
    severity: 5
  - name: shadowing
    aliases: [shading, shadow, shade]
    modalities: [ir]
    appearance: [a warm zone with a straight outline, a warm strip that ignores the grid, a warm wedge from one side]
    mechanism: [shade from a structure, light blocked by the next row]
    action: [image again at another hour, remove the obstruction]
    prevalence: fairly common
    severity: 1
  - name: diode
    aliases: [bypass_diode, single_diode, substring]
    modalities: [ir]
    appearance: [one third evenly warm, one warm band from end to end, one full-length warm strip]
    mechanism: [a failed diode or joint, a bypassed substring]
    action: [inspect the junction box, test the diode and joints]
    prevalence: common
    severity: 4
  - name: diode_multi
    aliases: [multi_diode]
    modalities: [ir]
    appearance: [two thirds evenly warm, two warm bands from end to end, two full-length warm strips]
    mechanism: [failed diodes or joints, two bypassed substrings]
    action: [inspect the junction box, test the diodes and joints]
    prevalence: rare
    severity: 5
  - name: vegetation
    aliases: [plants, weeds]
    modalities: [ir]
    appearance: [warm blotches along the low edge, a warm patch behind a leafy outline, tufted warm marks at one edge]
    mechanism: [light blocked by plants, shade from growth]
    action: [cut it back and image again, mow and image again]
    prevalence: common
    severity: 2
  - name: soiling
    aliases: [soiled, dirt, dust]
    modalities: [ir]
    appearance: [soft uneven warm smudges, a mottled warm film, faint blurred warm patches]
    mechanism: [light blocked by dirt, deposits on the glass]
    action: [clean and image again, wash and image again]
    prevalence: uncommon
    severity: 1
  - name: offline_module
    aliases: [offline, open_circuit, disconnected]
    modalities: [ir]
    appearance: [the whole surface warmer than its neighbours, raised warmth from frame to frame, a uniformly raised temperature]
    mechanism: [an open connection, a module under no load]
    action: [check connectors and fuses, trace the string wiring]
    prevalence: fairly common
    severity: 5
