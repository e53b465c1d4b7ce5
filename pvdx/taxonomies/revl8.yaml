# The eight single-cell EL classes of REVL-PV, with the names that PVEL-AD's files use.
# PVEL-AD's `scratch` and `printing_error` are none of the eight, so they stay unknown here.
# Appearances avoid every word of a class name, as the text scenarios are made from them.
name: revl8
clean: clean
classes:
  - name: clean
    aliases: [clean_panel, good, normal, ok, no_defect, defect_free, non_defective, functional, healthy]
    modalities: [el]
    appearance: [an even glow, a uniform glow with some grain, steady light from edge to edge, regular busbars on a bright field]
    mechanism: [even current flow, an intact cell]
    action: [keep as a baseline, keep in service]
    prevalence: the usual result
    severity: 0
  - name: crack
    aliases: [cracks, cracked, cracking, microcrack, cell_crack, star_crack, fragment, corner]
    modalities: [el]
    appearance: [a thin irregular dark path, a jagged dark trace, a sharp slanting dark seam, a fine dark hairline, a dark area with a sharp ragged border]
    mechanism: [mechanical or thermal stress, stress in the wafer, handling or thermal cycling]
    action: [monitor; replace if isolated or hot, re-image later; replace if it grows]
    prevalence: common
    severity: 3
  - name: finger
    aliases: [fingers, finger_interruption, finger_failure, finger_defect, broken_finger]
    modalities: [el]
    appearance: [a narrow dark streak off a busbar, a small streak square to the busbars, a slim dark bar fading from a busbar, a stubby streak between two busbars]
    mechanism: [a broken grid finger, a gap in the silver grid]
    action: [accept a few; watch growth, record it and watch for more]
    prevalence: very common
    severity: 1
  - name: black_core
    aliases: [black_cores, black_heart]
    modalities: [el]
    appearance: [a large dark round area, a dim disc with soft edges, a dark circular shadow, a broad round cloud]
    mechanism: [low-lifetime silicon, impurities in the ingot]
    action: ["reject, or measure I-V and claim", measure I-V and claim the loss]
    prevalence: fairly common in factories
    severity: 4
  - name: thick_line
    aliases: [thick_lines]
    modalities: [el]
    appearance: [a diffuse dark band, a wide blurred stripe, a soft-edged dim band, a broad smeared stripe]
    mechanism: [over-wide print or poor contact, excess silver paste]
    mechanism_uncertain: true
    action: [check the printing, inspect the print screen]
    prevalence: fairly common in factories
    severity: 1
  - name: horizontal_dislocation
    modalities: [el]
    appearance: [regular stripes along the busbars, straight rules parallel to the busbars, evenly spaced bars beside the busbars]
    mechanism: [misalignment, an offset in the contacts]
    mechanism_uncertain: true
    action: [re-seat and image again, realign and image again]
    prevalence: uncommon
    severity: 2
  - name: vertical_dislocation
    modalities: [el]
    appearance: [regular stripes across the busbars, straight rules crossing every busbar, evenly spaced bars over the busbars]
    mechanism: [misalignment, an offset in the contacts]
    mechanism_uncertain: true
    action: [re-seat and image again, realign and image again]
    prevalence: rare
    severity: 2
  - name: short_circuit
    aliases: [short, shorted, shunt, shunted]
    modalities: [el]
    appearance: [darkness with a few bright points, almost no light anywhere, an unlit field with stray glints]
    mechanism: [a shunt or solder bridge, a shunted junction]
    action: [confirm and replace, "test it, then replace"]
    prevalence: uncommon
    severity: 5
