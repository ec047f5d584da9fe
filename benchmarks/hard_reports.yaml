# Model-written, model-labelled chest X-ray reports of the kinds that real exports hold. No patient,
# and no clinician's review.
#
# They were written before the rules for these kinds, and are for scoring only: never change a rule,
# a setting or one of these reports because of a score here. The same model then wrote the rules, so
# they share its habits, and are easier than another hospital's reports will be.
#
# `present` is what the report states of this film. `uncertain` is what it hedges or leaves open, so
# that a label of 1 or 0 would be wrong. Each other finding is absent, unless `silent: true` says that
# the report gives no account of the film: then only those under `absent` are, and the rest are open.
findings: [aortic_calcification, atelectasis, cardiomegaly, chest_drain, consolidation, edema,
  effusion, emphysema, fibrosis, fracture, hernia, infiltration, mass, nodule, pleural_thickening,
  pneumonia, pneumothorax, tuberculosis]
reports:
  - {style: markup, text: 'FINDINGS:\.br\Heart size is normal. There is no focal\.br\consolidation, effusion or\.br\pneumothorax.\.br\\.br\IMPRESSION:\.br\No acute disease.'}
  - {style: markup, text: 'HISTORY: Pneumonia\.br\FINDINGS:\.br\Cardiomegaly\.br\No edema\.br\Small right effusion', present: [cardiomegaly, effusion]}
  - {style: markup, text: '\H\FINDINGS\N\: PA \T\ lateral views. Left basal\.br\atelectasis. Negative for\X0D0A\pneumothorax.', present: [atelectasis]}
  - {style: markup, text: 'Lungs are clear without\.sp\effusion.\.sp2\IMPRESSION:\.in+4\Hiatal hernia.', present: [hernia]}
  - {style: markup, text: 'FINDINGS:~There is no evidence of~pneumothorax.~Moderate left pleural~effusion.~~IMPRESSION:~Left effusion.', present: [effusion]}
  - {style: markup, text: "OBX|1|TX|71046^CHEST 2 VIEWS||INDICATION: Pneumonia.||||||F\rOBX|2|TX|71046^CHEST 2 VIEWS||FINDINGS: The heart is enlarged. There is no||||||F\rOBX|3|TX|71046^CHEST 2 VIEWS||pleural effusion or pneumothorax.||||||F", present: [cardiomegaly]}
  - {style: markup, text: '<html><head><style>.mass { font-weight: bold }</style></head><body><h2>Findings</h2><p>The lungs are clear.</p><p>No&nbsp;pneumothorax.</p></body></html>'}
  - {style: markup, text: '<div>Indication</div><div>Known lung mass</div><div>Findings</div><div>No effusion</div><div>Right upper lobe mass</div>', present: [mass]}
  - {style: markup, text: '<table><tr><td>Pneumothorax</td><td>No</td></tr><tr><td>Effusion</td><td>Yes</td></tr><tr><td>Consolidation</td><td>None</td></tr></table>', present: [effusion]}
  - {style: markup, text: '<p>No evidence of:</p><ul><li>pneumothorax</li><li>rib fracture</li></ul><p>There is a nodule of &lt;5 mm at the left base.</p>', present: [nodule]}
  - {style: markup, text: 'There is <b>no</b> <span style="color:red">pneumo</span><span>thorax</span>.<br/>Mild <i>pulmonary edema</i><br/>No effusion', present: [edema]}
  - {style: markup, text: '&lt;p&gt;No pleural effusion&lt;/p&gt;&lt;p&gt;Right lower lobe consolidation&lt;/p&gt;', present: [consolidation]}
  - {style: markup, text: 'A nodule of <6 mm in the right apex, and an effusion >2 cm deep. No pneumothorax.', present: [nodule, effusion]}
  - {style: markup, text: '{\rtf1\ansi\deff0{\fonttbl{\f0\fswiss Arial;}}\f0\fs20 \b FINDINGS:\b0\par No pneumothorax\par Cardiomegaly\par Lungs clear\par}', present: [cardiomegaly]}
  - {style: markup, text: '{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Courier New;}}{\colortbl;\red0\green0\blue0;}\pard\cf1 HISTORY: fracture\par\par FINDINGS: There is no\line pleural effusion. Dense {\b consolidation} at the left base.\par}', present: [consolidation]}
  - {style: markup, text: '{\rtf1\ansi Effusion:\tab None\par Pneumothorax:\tab Small, left\par Heart:\tab Normal\par}', present: [pneumothorax]}
  - {style: markup, text: "FINDINGS:_x000D_\nNo consolidation_x000D_\nBibasal atelectasis_x000D_\nThere is no_x000D_\neffusion._x000D_\n", present: [atelectasis]}
  - {style: markup, text: 'FINDINGS:\r\nThe lungs are clear. There is no\r\npneumothorax.\r\nIMPRESSION:\r\nCardiomegaly.', present: [cardiomegaly]}
  - {style: markup, text: 'HISTORY: effusion\nFINDINGS: Emphysema\nNo mass\nnodule in the left apex', present: [emphysema, nodule]}
  - {style: markup, text: 'No pleural effusion&#13;&#10;Pulmonary fibrosis&#13;&#10;Heart &amp; mediastinum normal', present: [fibrosis]}

  - {style: language, text: "Derrame pleural bilateral.", present: [effusion]}
  - {style: language, text: "Cardiomegalia. No derrame pleural. Elongación aórtica.", present: [cardiomegaly]}
  - {style: language, text: "Se observa un nódulo pulmonar en el lóbulo superior derecho. Silueta cardiaca normal.", present: [nodule]}
  - {style: language, text: "pinzamient sen costofren derech por derram pleural . atelectasi laminar basal .", present: [effusion, atelectasis]}
  - {style: language, text: "Kein Pneumothorax."}
  - {style: language, text: "Herz normal groß. Kein Infiltrat, kein Erguss, kein Pneumothorax. Fraktur der 7. Rippe links.", present: [fracture]}
  - {style: language, text: "Pas de pneumothorax. Épanchement pleural droit de moyenne abondance.", present: [effusion]}
  - {style: language, text: "Absence de nodule ou de masse. Index cardio-thoracique normal."}
  - {style: language, text: "Geen pneumothorax. Het hart is vergroot. Er is pleuravocht in de linker sinus.", present: [cardiomegaly, effusion]}
  - {style: language, text: "Non si apprezzano addensamenti. Versamento pleurico basale destro. Aorta calcifica.", present: [effusion, aortic_calcification]}
  - {style: language, text: "Ausência de pneumonia. Área cardíaca normal. Hérnia de hiato.", present: [hernia]}
  - {style: language, text: "Ingen pneumothorax. Pleuravätska på höger sida.", present: [effusion]}
  - {style: language, text: "FINDINGS: Tidak tampak pneumothorax. Efusi pleura kanan. Jantung normal.", present: [effusion]}
  - {style: language, text: "右侧胸腔积液。心影增大。PICC 在位。", present: [effusion, cardiomegaly]}
  - {style: language, text: "Loculated subpulmonic effusion.", present: [effusion]}
  - {style: language, text: "ETT 4cm. NGT ok. RIJ CVC SVC. Bibasal atx. No PTX.", present: [atelectasis]}

  - {style: change, text: "No meaningful change in the right pleural effusion. Lungs otherwise clear.", present: [effusion]}
  - {style: change, text: "There is no measurable growth of the left lower lobe nodule. Heart size normal.", present: [nodule]}
  - {style: change, text: "No obvious interval alteration in the appearance of the apical pneumothorax. Left lung clear.", present: [pneumothorax]}
  - {style: change, text: "No real improvement in the bibasal consolidation. No effusion.", present: [consolidation]}
  - {style: change, text: "No evidence of progression of the pulmonary fibrosis. Normal heart size.", present: [fibrosis]}
  - {style: change, text: "No further displacement of the left rib fractures. No pneumothorax.", present: [fracture]}
  - {style: change, text: "The mass has not grown. The lungs are otherwise clear.", present: [mass]}
  - {style: change, text: "The effusion is no larger than yesterday, and the pneumothorax is no smaller. Heart normal.", present: [effusion, pneumothorax]}
  - {style: change, text: "There has not been any reduction in the pulmonary oedema. The heart is enlarged.", present: [edema, cardiomegaly]}
  - {style: change, text: "Without discernible difference in the degree of cardiomegaly. Lungs clear.", present: [cardiomegaly]}
  - {style: change, text: "No change in position of the right chest drain, and no pneumothorax.", present: [chest_drain]}
  - {style: change, text: "No cavitation within the right upper lobe consolidation. No effusion.", present: [consolidation]}
  - {style: change, text: "No calcification in the nodule. Heart size is normal.", present: [nodule]}
  - {style: change, text: "No acute bony changes or pneumothorax. The lungs are clear."}
  - {style: change, text: "No radiographic changes of tuberculosis. The lungs are clear."}
  - {style: change, text: "No recurrence of the pneumothorax. No reaccumulation of the effusion. Lungs clear."}

  - {style: no_account, text: "Heart and lungs are unchanged.", silent: true}
  - {style: no_account, text: "Stable appearance of the chest compared with 12 June.", silent: true}
  - {style: no_account, text: "No significant interval change in the lungs, heart or mediastinum.", silent: true}
  - {style: no_account, text: "The lungs look the same as yesterday. Lines and tubes are in similar position.", silent: true}
  - {style: no_account, text: "Endotracheal tube tip is 4 cm above the carina. Otherwise no change.", silent: true}
  - {style: no_account, text: "New left PICC with its tip in the SVC. No pneumothorax. The remainder of the examination is unchanged.", silent: true, absent: [pneumothorax]}
  - {style: no_account, text: "No new abnormality in the lungs since the last film.", silent: true}
  - {style: no_account, text: "Non-diagnostic film. The lungs cannot be assessed. Please repeat.", silent: true}
  - {style: no_account, text: "Technically inadequate study owing to motion; heart and lungs not evaluable.", silent: true}
  - {style: no_account, text: "Examination cancelled, as the patient refused. No images of the lungs were obtained.", silent: true}
  - {style: no_account, text: "Please see the CT of the same day for the lungs and pleura.", silent: true}
  - {style: no_account, text: "Stable chest. The lungs are clear and the heart is normal in size."}
  - {style: no_account, text: "Unchanged cardiomegaly. No consolidation, effusion or pneumothorax.", present: [cardiomegaly]}
  - {style: no_account, text: "The mediastinal contours are unchanged. No acute cardiopulmonary abnormality."}

  - {style: elsewhere, text: "The previous radiograph demonstrated a right pneumothorax. Today both lungs are fully expanded and clear."}
  - {style: elsewhere, text: "In 2019 there was a left lower lobe consolidation. The lungs are now clear."}
  - {style: elsewhere, text: "CT last week showed a 4 mm nodule, which is below the resolution of this film. Lungs clear.", uncertain: [nodule]}
  - {style: elsewhere, text: "An effusion was present on the film of 3 May. The costophrenic angles are now sharp and the lungs clear."}
  - {style: elsewhere, text: "The patient had pneumonia two years ago. Normal heart and lungs."}
  - {style: elsewhere, text: "Her father had tuberculosis. The lungs are clear."}
  - {style: elsewhere, text: "Mother with lung mass. Normal chest radiograph."}
  - {style: elsewhere, text: "Family history of emphysema and of pulmonary fibrosis. No abnormality is seen in the lungs."}
  - {style: elsewhere, text: "Household contact of a case of TB. Heart normal, lungs clear."}
  - {style: elsewhere, text: "Tuberculosis in a sibling. There is a left pleural effusion.", present: [effusion]}
  - {style: elsewhere, text: "The effusion seen on the prior study is larger. No pneumothorax.", present: [effusion]}
  - {style: elsewhere, text: "Compared with the prior study, there is a new right pneumothorax. Heart normal.", present: [pneumothorax]}
  - {style: elsewhere, text: "As on the previous film, the heart is enlarged. Lungs clear.", present: [cardiomegaly]}
  - {style: elsewhere, text: "The previously seen left basal consolidation persists. No effusion.", present: [consolidation]}
  - {style: elsewhere, text: "The prior film showed a small effusion, and it is now moderate. Heart normal.", present: [effusion]}
  - {style: elsewhere, text: "The nodule was present in 2015 and is unchanged. Heart normal.", present: [nodule]}
  - {style: elsewhere, text: "There was no effusion on the prior study. There is now blunting of the left costophrenic angle.", uncertain: [effusion]}

  - {style: addendum, text: "FINDINGS: Right apical pneumothorax. Lungs otherwise clear.\nADDENDUM: This is a skin fold. There is no pneumothorax."}
  - {style: addendum, text: "ADDENDUM: On second reading no nodule is present.\n\nORIGINAL REPORT\nFINDINGS: 8 mm nodule in the left mid zone. Heart normal."}
  - {style: addendum, text: "FINDINGS: No fracture. Lungs clear.\nADDENDUM: There is an undisplaced fracture of the left ninth rib.", present: [fracture]}
  - {style: addendum, text: "IMPRESSION: Left lower lobe pneumonia. Cardiomegaly.\n\n*** ADDENDUM ***\nThe opacity is a hiatal hernia rather than pneumonia.", present: [hernia, cardiomegaly]}
  - {style: addendum, text: "FINDINGS: Large right pneumothorax. Heart normal.\nADDENDUM: The pneumothorax was discussed with the ward at 14:05.", present: [pneumothorax]}
  - {style: addendum, text: "FINDINGS: Right hilar mass. Lungs otherwise clear.\nAddendum 12/03/2024 09:14: The mass described above is a vessel seen end on."}
  - {style: addendum, text: "IMPRESSION: Pleural effusion. Heart normal.\nCORRECTION: The impression should read: no pleural effusion."}
  - {style: addendum, text: "FINDINGS: Left effusion. Heart normal.\nADDENDUM: No effusion.\nADDENDUM 2: Decubitus view confirms a small left effusion.", present: [effusion]}
  - {style: addendum, text: "FINDINGS: Nodule at the right base. Heart normal.\nADDENDUM: This may be a nipple shadow, and the nodule is doubtful.", uncertain: [nodule]}
  - {style: addendum, text: "ADDENDUM: The pneumothorax was reported in error.\nFINDINGS: Small left pneumothorax. Mild cardiomegaly.", present: [cardiomegaly]}
  - {style: addendum, text: "FINDINGS: Bilateral effusions. Heart normal.\nADDENDUM: There is no right effusion. The left one is as described.", present: [effusion]}

  - {style: denial, text: "Both lungs are free from infiltrates, masses and nodules."}
  - {style: denial, text: "The lung fields are devoid of consolidation. Non-enlarged cardiac silhouette."}
  - {style: denial, text: "Lungs clear. Pleural spaces are effusion-free. Heart unenlarged."}
  - {style: denial, text: "Non-displaced fracture of the right clavicle. Non-calcified nodule in the left apex.", present: [fracture, nodule]}
  - {style: denial, text: "[ ] Pneumothorax\n[x] Pleural effusion\n[ ] Consolidation\n[X] Cardiomegaly", present: [effusion, cardiomegaly]}
  - {style: denial, text: "☐ Nodule ☐ Mass ☒ Fibrosis ☐ Tuberculosis", present: [fibrosis]}
  - {style: denial, text: "Pneumothorax ☐\nEffusion ☑\nFracture ☐", present: [effusion]}
  - {style: denial, text: "Effusion: ( ) Yes (x) No\nPneumothorax: (x) Yes ( ) No", present: [pneumothorax]}
  - {style: denial, text: "Pleural effusion:\nNone.\nPneumothorax:\nNone.\nHeart:\nEnlarged.", present: [cardiomegaly]}
  - {style: denial, text: "PNEUMOTHORAX\nNone\n\nEFFUSION\nSmall, on the left", present: [effusion]}
  - {style: denial, text: "Consolidation, mass or nodule: None. Effusion and pneumothorax: None. Bones: Old rib fracture.", present: [fracture]}
  - {style: denial, text: "Is there a pneumothorax? None. Is there an effusion? Yes, on the right.", present: [effusion]}
  - {style: denial, text: "Pneumothorax....... none\nEffusion........... none\nEdema.............. mild", present: [edema]}
  - {style: denial, text: "| Nodule | None |\n| Effusion | Present |\n| Pneumothorax | Absent |", present: [effusion]}
  - {style: denial, text: "The lungs are clear. A pneumothorax is nowhere to be seen, and there is neither effusion nor edema."}

  - {style: cannot_tell, text: "No new nodule. Heart size normal.", uncertain: [nodule]}
  - {style: cannot_tell, text: "Lungs well expanded. No new or enlarging pleural effusion.", uncertain: [effusion]}
  - {style: cannot_tell, text: "Heart normal. No additional rib fractures are identified.", uncertain: [fracture]}
  - {style: cannot_tell, text: "Stable 6 mm nodule in the lingula. No new nodules. Heart normal.", present: [nodule]}
  - {style: cannot_tell, text: "Small left pnuemothorax. Heart normal.", present: [pneumothorax]}
  - {style: cannot_tell, text: "Moderate cardiomegally with a right pleural efusion.", present: [cardiomegaly, effusion]}
  - {style: cannot_tell, text: "Bibasilar atelectisis. No consoldation. Heart normal.", present: [atelectasis]}
  - {style: cannot_tell, text: "There is a large rightpneumothorax. Heart normal.", present: [pneumothorax]}
  - {style: cannot_tell, text: "The infusion port and pacing module are in place. Spinal fusion. Lungs clear."}
  - {style: cannot_tell, text: "Heart normal. There is a small left pleural effu-\nsion and basal atelec-\ntasis.", present: [effusion, atelectasis]}
  - {style: cannot_tell, text: "Heart normal. There is dense consolida\ntion in the right lower lobe.", present: [consolidation]}
  - {style: cannot_tell, text: "Heart normal. There is no pneumo-\nthorax and no effu\u00adsion. Mild emphy\u00adsema.", present: [emphysema]}
  - {style: cannot_tell, text: "No pneumothorax, cardiomegaly. Lungs clear.", uncertain: [cardiomegaly]}
  - {style: cannot_tell, text: "Lungs clear. No effusion, pneumothorax, or edema."}
  - {style: cannot_tell, text: "Blunting of the right costophrenic angle. Heart normal.", uncertain: [effusion]}
  - {style: cannot_tell, text: "Lungs clear. The cardiothoracic ratio is 0.62.", present: [cardiomegaly]}
  - {style: cannot_tell, text: "Borderline heart size. Lungs clear.", uncertain: [cardiomegaly]}
  - {style: cannot_tell, text: "Heart size cannot be assessed on this AP film. The lungs are clear.", uncertain: [cardiomegaly]}
