# One question about an EL cell: is it cracked? A cell with no crack may have other defects.
name: cracks
clean: no_crack
classes:
  - name: no_crack
    aliases: [not_cracked, uncracked, non_crack, clean]
    modalities: [el]
    appearance: [a glow with no sharp seam, grain or soft blotches only, an unbroken glow]
    mechanism: [an intact wafer, a wafer in one piece]
    action: [no action for cracks, nothing to do for cracks]
    prevalence: the usual result
    severity: 0
  - name: crack
    aliases: [cracks, cracked, microcrack, cell_crack, star_crack]
    modalities: [el]
    appearance: [a thin irregular dark path, a jagged dark trace, a sharp slanting dark seam, a dark area with a sharp ragged border]
    mechanism: [mechanical or thermal stress, stress in the wafer, handling or thermal cycling]
    action: [monitor; replace if isolated or hot, re-image later; replace if it grows]
    prevalence: common
    severity: 3
