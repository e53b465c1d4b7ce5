# What a visible-light photograph of a module shows.
name: surface
clean: clean
classes:
  - name: clean
    aliases: [clean_panel, normal, good, ok, no_defect, non_defective]
    modalities: [rgb]
    appearance: [clear glass over an even grid, a uniform colour, an unmarked glossy face]
    mechanism: [intact glass and cells, unobstructed light]
    action: [keep as a baseline, keep in service]
    prevalence: the usual result
    severity: 0
  - name: soiling
    aliases: [dusty, dust, dirt, dirty, soiled]
    modalities: [rgb]
    appearance: [a dull brownish film, a pale matt haze, a sandy patch on the glass]
    mechanism: [light blocked by deposits, dust on the glass]
    action: [clean and image again, wash and image again]
    prevalence: very common
    severity: 1
  - name: bird_drop
    aliases: [bird_drops, bird_dropping, bird_droppings, droppings]
    modalities: [rgb]
    appearance: [small opaque white splashes, chalky blots, pale splatters that run downhill]
    mechanism: [light blocked by droppings, an opaque deposit]
    action: [clean and image again, wash before a hot spot forms]
    prevalence: common
    severity: 2
  - name: snow_covered
    aliases: [snow, snow_cover]
    modalities: [rgb]
    appearance: [a bright white blanket, a deep white layer hiding the grid, a smooth white sheet]
    mechanism: [light blocked by snow, snow on the glass]
    action: [let it clear and image again, image again after the thaw]
    prevalence: seasonal
    severity: 1
  - name: snail_trail
    aliases: [snail_trails, snail_track, snail_tracks]
    modalities: [rgb]
    appearance: [a winding brown line, a narrow discoloured path, a thin brownish trace]
    mechanism: [moisture reacting with silver along cracks, tarnished silver over a crack]
    action: [take EL for the cracks beneath, check for cracks with EL]
    prevalence: fairly common
    severity: 3
  - name: electrical_damage
    aliases: [burn, burn_mark, burnt]
    modalities: [rgb]
    appearance: [a scorched brown patch, a charred blister, a blackened area by a ribbon]
    mechanism: [arcing or overheating, an overheated joint]
    action: [isolate and replace, disconnect and replace]
    prevalence: uncommon
    severity: 5
  - name: physical_damage
    aliases: [broken_glass, glass_breakage, broken, shattered]
    modalities: [rgb]
    appearance: [a web of white fractures, a crazed face around a hole, splinters spreading from one point]
    mechanism: [impact or overload, "hail, wind or handling"]
    action: [isolate and replace, check insulation and replace]
    prevalence: uncommon
    severity: 4
