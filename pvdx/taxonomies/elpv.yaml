# ELPV rates how likely an EL cell is to be defective, and does not say what the defect is.
name: elpv
clean: clean
classes:
  - name: clean
    aliases: [functional, good, normal, ok, no_defect, non_defective]
    modalities: [el]
    appearance: [an even glow, a uniform glow with some grain, steady light from edge to edge, regular busbars on a bright field]
    mechanism: [even current flow, an intact cell]
    action: [keep as a baseline, keep in service]
    prevalence: the usual result
    severity: 0
  - name: defective
    aliases: [defect, defected, faulty, bad]
    modalities: [el]
    appearance: [dark lines or areas, a glow broken by dark marks, patches that give little light, sharp dark traces]
    mechanism: [cracks or poor contacts, lost contact or poor silicon]
    mechanism_uncertain: true
    action: [review it and measure I-V, identify the defect; measure I-V]
    prevalence: fairly common
    severity: 3
